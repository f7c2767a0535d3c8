"""The command, run as users run it."""

import io
import json
import os
import subprocess
import sys

import av
import clips
import numpy as np
import pytest
from clips import Sound, run_vfi, write_clip

BLEND = ("--model", "blend", "--device", "cpu")


def imports_torch(*arguments, part=""):
    command = [sys.executable, "-X", "importtime", "-m", "vfi_cli", *map(str, arguments)]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    assert " typer\n" in log
    return f" torch{part}\n" in log


def test_help_and_refusals_need_no_torch(tmp_path):
    assert not imports_torch("--help")
    assert not imports_torch("upsample", write_clip(tmp_path / "in.mp4", 2), "--codec", "none")


@pytest.mark.parametrize("model", ["pyramid", "ma-vfi"])
def test_a_conversion_does_not_wait_for_torch_s_compiler(tmp_path, model):
    source, output = write_clip(tmp_path / "in.mp4", 3), tmp_path / "out.mp4"
    options = ("-o", output, "--model", model, "--device", "cpu")
    assert not imports_torch("upsample", source, *options, part="._dynamo")
    assert output.exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["absent\x1b[2J.mp4"], "absent\\x1b[2J.mp4 does not exist"), (["a", "--crf", "x"], "--crf")],
)
def test_an_error_is_one_line(arguments, words):
    done = run_vfi("upsample", *arguments)
    [line] = done.stderr.decode().splitlines()
    assert done.returncode != 0
    assert words in line


def test_a_batch_reports_each_file_and_goes_past_a_bad_one(tmp_path):
    write_clip(tmp_path / "a [red].mp4", 3)
    (tmp_path / "b.mp4").write_text("not a video")
    write_clip(tmp_path / "c.MKV", 3)
    done = run_vfi("upsample", tmp_path, "-o", tmp_path / "out", "--json", *BLEND)
    results = json.loads(done.stdout)["results"]
    assert done.returncode == 1
    assert [result["status"] for result in results] == ["done", "failed", "done"]
    assert clips.names(tmp_path / "out") == ["a [red]_2x.mp4", "c_2x.MKV"]
    assert b"a [red]_2x.mp4: 6 frames" in done.stderr
    assert b"\x1b" not in done.stderr


def test_y4m_goes_through_pipes(tmp_path):
    source = write_clip(tmp_path / "in.y4m", 4, codec="rawvideo")
    done = run_vfi("upsample", "-", "-o", "-", *BLEND, input=source.read_bytes())
    (tmp_path / "out.y4m").write_bytes(done.stdout)
    assert done.returncode == 0
    assert done.stdout.startswith(b"YUV4MPEG2 W96 H64 F48:1")
    assert np.array_equal(clips.samples(tmp_path / "out.y4m")[::2], clips.samples(source))


def test_nut_goes_through_pipes_with_its_sound(tmp_path):
    source = write_clip(tmp_path / "in.nut", codec="rawvideo", sounds=[Sound("pcm_s16le")])
    done = run_vfi("upsample", "-", *BLEND, input=source.read_bytes())
    (output := tmp_path / "out.nut").write_bytes(done.stdout)
    with av.open(io.BytesIO(done.stdout)) as container:
        assert container.format.name == "nut"
    assert clips.times(output) == pytest.approx(np.arange(24) / 48)
    assert clips.audio_packets(output) == clips.audio_packets(source)


def test_a_pipe_that_breaks_off_is_not_whole(tmp_path):
    data = write_clip(tmp_path / "in.y4m", 4, codec="rawvideo").read_bytes()[:-100]
    done = run_vfi("upsample", "-", "-o", tmp_path / "out.mp4", *BLEND, input=data)
    assert done.returncode == 1
    assert clips.names(tmp_path) == ["in.y4m", "out.partial.mp4"]
    assert len(clips.decoded(tmp_path / "out.partial.mp4")) == 6


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(tmp_path):
    source = write_clip(tmp_path / "[bold]in.mp4", 3)
    ours, theirs = os.openpty()
    command = [*clips.VFI, "upsample", source, *BLEND]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"Wrote" not in shown or b"6/6" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert b"[bold]in.mp4" in shown
