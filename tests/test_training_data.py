"""What `--data` finds, and the batches that are made of it."""

from itertools import islice
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from clips import write_clip
from PIL import Image
from training_runs import texture, tiny_job, write_vimeo

from vfi_cli import VfiError
from vfi_cli.datasets.layouts import adobe240_split
from vfi_cli.models.sampling import grid_warp
from vfi_cli.training.data import excerpts
from vfi_cli.training.data.batch import Batch
from vfi_cli.training.data.batches import Batches
from vfi_cli.training.data.sources import find_sources
from vfi_cli.training.distributed import DistributedContext
from vfi_cli.training.recipe import ValidationTable
from vfi_cli.training.validation import held_out_set, read_set

PLAIN_FOOTAGE = {"share": 1, "max_zoom": 1, "recolour_share": 0, "pan": 0, "middle_share": 0}
INNER = (..., slice(4, -4), slice(4, -4))


def batches(folder, data, count=4, start=0, rank=0, middle_only=False, **footage) -> list[Batch]:
    tables = {"footage": PLAIN_FOOTAGE | footage, "batch": {"size": 8}}
    job = tiny_job(folder, tables=tables, data=[data])
    source = Batches(
        job.sources, job.recipe, 0, DistributedContext(torch.device("cpu"), rank), middle_only
    )
    return list(islice(source.starting_at(start), count))


def pan(seed: int, count: int) -> list[np.ndarray]:
    return [texture(seed)[:, 2 * step : 2 * step + 64].copy() for step in range(count)]


def misfit(batch: Batch) -> float:
    """How far the inputs, moved along the batch's flows, are from its middle frames."""
    ends = zip((batch.first, batch.second), batch.flows.split(2, 1), strict=True)
    return max((grid_warp(*end) - batch.middle)[INNER].abs().mean().item() for end in ends)


@pytest.mark.parametrize("inside", ["", "vimeo_triplet", "vimeo_triplet/sequences"])
def test_vimeo_gives_its_training_list_and_no_stills(tmp_path, inside):
    sources = find_sources([write_vimeo(tmp_path) / inside])
    assert sources.counts() == {"stills": 0, "videos": 0, "triplets": 2}


def test_a_missing_vimeo_triplet_is_named(tmp_path):
    (write_vimeo(tmp_path) / "vimeo_triplet/sequences/00001/0002/im2.png").unlink()
    with pytest.raises(VfiError, match="0002"):
        find_sources([tmp_path])


def test_flo_files_still_fit_after_flips_and_time_reversal(tmp_path):
    made = batches(tmp_path, write_vimeo(tmp_path / "data", with_flow=True), count=8)
    assert max(map(misfit, made)) < 1e-4
    assert len(torch.cat([batch.flows[:, :2, 0, 0] for batch in made]).unique(dim=0)) == 8


def test_flo_files_still_fit_when_crops_pan(tmp_path):
    made = batches(tmp_path, write_vimeo(tmp_path / "data", with_flow=True), count=8, pan=6)
    assert max(map(misfit, made)) < 1e-4
    flows = torch.cat([batch.flows[:, :, 0, 0] for batch in made])
    assert flows.abs().max() > 2 and torch.equal(flows[:, :2], -flows[:, 2:])


def test_flo_files_still_fit_when_crops_are_zoomed(tmp_path):
    made = batches(tmp_path, write_vimeo(tmp_path / "data", with_flow=True), count=8, max_zoom=1.4)
    speeds = [batch.flows.abs().max().item() for batch in made]
    assert min(speeds) < 1.8 and max(speeds) > 2.2
    for batch in made:
        slower, faster = (batch._replace(flows=batch.flows * k) for k in (0.9, 1.1))
        assert misfit(batch) < min(misfit(slower), misfit(faster))


def test_dressed_footage_shows_between_generated_objects_and_claims_no_flow(tmp_path):
    frames = [frame // 8 + np.uint8([0, 200, 0]) for frame in pan(1, 12)]
    path = write_clip(tmp_path / "green.mkv", frames, codec="ffv1", pixel_format="bgr0")
    shown = []
    for share in (0, 1):
        batch = Batch.joined(batches(tmp_path, path, dressed_share=share))
        red, green, blue = batch.middle.unbind(1)
        shown.append((green > red.maximum(blue) + 0.5).float().mean())
        assert not batch.flows_known.any() and not batch.end_flows_known.any()
    assert shown[0] == 1 and 0.3 < shown[1] < 0.95


def test_a_video_is_probed_once_however_many_excerpts_it_has(tmp_path, monkeypatch):
    path = write_clip(tmp_path / "a.mp4", pan(1, 32))
    monkeypatch.setattr(excerpts, "EXCERPT_FRAMES", 8)
    monkeypatch.setattr(excerpts, "probe", probe := Mock(wraps=excerpts.probe))
    batches(tmp_path, path, memory_gb=1e-6, refresh_steps=1)
    probe.assert_called_once_with(path)


def test_held_out_frames_are_in_no_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "EXCERPT_FRAMES", 20)
    frames = pan(1, 40)
    for number, frame in enumerate(frames):
        frame[..., 2] = 100 + number
    path = write_clip(tmp_path / "a.mkv", frames, codec="ffv1", pixel_format="bgr0")
    tables = {"footage": PLAIN_FOOTAGE, "batch": {"size": 64}, "validation": {"count": 8}}
    job = tiny_job(tmp_path, tables=tables, data=[path])
    context = DistributedContext(torch.device("cpu"))
    source = Batches(job.sources, job.recipe, 0, context, middle_only=False, hold_out=True)
    seen = torch.cat([torch.cat(batch[:3]) for batch in islice(source.starting_at(0), 4)])
    trained = set((seen[:, 2, 0, 0] * 255 - 100).round().tolist())
    triplets = held_out_set(source.held_out, job.recipe).triplets
    held = {frame[0, 0, 2] - 100 for triplet in triplets for frame in triplet}
    assert held == {*range(16, 20), *range(36, 40)} and trained == set(range(40)) - held


def test_the_shipped_pyramid_teaches_flow_where_there_are_no_files(tmp_path):
    data = write_vimeo(tmp_path / "data")
    assert batches(tmp_path, data, count=1)[0].flows_known.sum() == 0
    (batch,) = batches(tmp_path, data, count=1, teacher=True)
    assert misfit(batch) < 0.3 * (batch.first - batch.middle).abs().mean()


def test_cuts_and_standstills_are_left_out_of_videos(tmp_path):
    frames = pan(1, 10) + pan(2, 8) + pan(2, 8)[-1:] * 20
    path = write_clip(tmp_path / "a.mkv", frames, codec="ffv1")
    (excerpt,) = excerpts.list_excerpts(path)
    assert [len(run) for run in excerpt.moving_runs(0)] == [10, 8]


def test_a_video_that_never_moves_is_refused(tmp_path):
    path = write_clip(tmp_path / "a.mp4", pan(1, 1) * 10)
    with pytest.raises(VfiError, match="moving frames"):
        batches(tmp_path, path)


@pytest.mark.parametrize("middle_only", [False, True])
def test_t_is_the_middle_frames_place(tmp_path, middle_only):
    frames = [np.full((24, 64, 3), 20 + 8 * step, np.uint8) for step in range(20)]
    frames = [frame + texture(0)[:24, :64] // 4 for frame in frames]  # lower than a crop
    path = write_clip(tmp_path / "fade.mkv", frames, codec="ffv1", pixel_format="bgr0")
    made = batches(tmp_path, path, count=12, middle_only=middle_only)
    for batch in made:
        torch.testing.assert_close(batch.first.lerp(batch.second, batch.t), batch.middle)
    times = {round(t, 2) for batch in made for t in batch.t.flatten().tolist()}
    assert times == ({0.5} if middle_only else {0.25, 0.33, 0.5, 0.67, 0.75})


def test_a_batch_depends_on_its_step_and_process_alone_when_video_does_not_fit(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(excerpts, "EXCERPT_FRAMES", 8)
    path = write_clip(tmp_path / "a.mp4", pan(1, 32))
    footage = {"memory_gb": 1e-6, "refresh_steps": 4, "share": 0.5}
    whole = batches(tmp_path, path, count=8, **footage)
    resumed = batches(tmp_path, path, count=3, start=5, **footage)
    other = batches(tmp_path, path, count=2, rank=1, **footage)
    assert all(batch.flows_known.flatten().tolist() == [1] * 4 + [0] * 4 for batch in whole)
    assert all(torch.equal(a.middle, b.middle) for a, b in zip(whole[5:], resumed, strict=True))
    assert not any(torch.equal(a.middle, b.middle) for a, b in zip(whole, other, strict=False))


def test_adobe240s_test_videos_are_not_trained_on(tmp_path):
    folder = tmp_path / "original_high_fps_videos"
    folder.mkdir()
    videos = [folder / f"IMG_{number:04}.MOV" for number in range(12)]
    for path in videos:
        path.touch()
    assert set(videos) - set(find_sources([tmp_path]).videos) == set(adobe240_split(videos)[1])


def test_a_runs_own_pictures_and_its_validation_set_are_not_training_data(tmp_path):
    for name in ("A.JPG", "run/curves.png", "val/x/1.png", "val.mp4", ".hidden/b.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(texture(0)).save(tmp_path / name, "png")
    job = tiny_job(tmp_path, data=[tmp_path], validation=[tmp_path / "val", tmp_path / "val.mp4"])
    assert job.sources.stills == [tmp_path / "A.JPG"] and not job.sources.videos


def test_validation_takes_videos_and_triplet_folders(tmp_path):
    write_clip(tmp_path / "a.mp4", pan(1, 12))
    (tmp_path / "one").mkdir()
    for number, frame in enumerate(pan(2, 3)):
        Image.fromarray(frame).save(tmp_path / "one" / f"{number}.png")
    triplets = read_set(tmp_path, ValidationTable(count=6, short_side=24)).triplets
    assert np.shape(triplets) == (4, 3, 24, 32, 3)
