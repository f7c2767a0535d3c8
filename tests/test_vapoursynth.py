"""The VapourSynth filter, on the real package."""

import random
from fractions import Fraction

import numpy as np
import pytest
from shots import colour_view

import vfi_cli
from vfi_cli.integrations.vapoursynth import interpolate

vs = pytest.importorskip("vapoursynth")
IMAGES = [colour_view(3 * n, seed=4 * (n // 20)) for n in range(30)]


def source(images=IMAGES, rate=24, on_request=lambda _: None):
    def draw(n, f):
        on_request(n)
        frame = f.copy()
        for plane in range(3):
            np.copyto(np.asarray(frame[plane]), images[n][..., plane])
        frame.props["Number"] = n
        return frame

    blank = vs.core.std.BlankClip(
        format=vs.RGB24, width=128, height=72, length=len(images), fpsnum=rate
    )
    return blank.std.ModifyFrame(blank, draw)


def planes(frame):
    return [np.array(plane) for plane in frame]


def test_frames_in_any_order_are_those_of_the_python_call():
    wanted = vfi_cli.interpolate(IMAGES, 3, device="cpu")
    clip = interpolate(source(), 3, device="cpu")
    assert (len(clip), clip.fps) == (90, 72)
    numbers = random.Random(0).sample(range(90), 12)
    requests = [clip.get_frame_async(number) for number in numbers]
    for number, frame in zip(numbers, (one.result(60) for one in requests), strict=True):
        assert np.array_equal(np.dstack(planes(frame)), wanted[min(number, 87)])
        assert (frame.props["Number"], frame.props["_DurationDen"]) == (number // 3, 72)


@pytest.mark.parametrize("kind", ["YUV420P8", "YUV422P10", "GRAY16", "RGBS"])
def test_planes_keep_their_format(kind):
    matrix = {} if kind == "RGBS" else {"matrix_s": "709"}
    given = source(IMAGES[:4]).resize.Bicubic(format=getattr(vs, kind), **matrix)
    clip = interpolate(given, fps=48, model="blend")
    assert (clip.format.id, clip.fps) == (given.format.id, Fraction(48))
    made, own = ([planes(frame) for frame in one.frames()] for one in (clip, given))
    for first, new, second, original in zip(*made[:3], own[0], strict=True):
        assert np.array_equal(first, original)
        assert abs(new - (first / 2 + second / 2)).max() <= (1e-5 if kind == "RGBS" else 0.51)


def test_in_playback_each_source_frame_is_read_once_and_none_before_it_starts():
    requests = []
    given = source(on_request=requests.append)
    given.std.SetVideoCache(mode=0)
    clip = interpolate(given, fps=60, model="blend")
    assert not requests
    assert len(list(clip.frames(prefetch=4))) == 75
    assert requests == [0, *range(30)]  # the first is for its tags


def test_mpvs_last_frames_are_shown_but_other_errors_are_raised():
    def ending(message):
        def check(n):
            if n >= 5:
                raise vs.Error(message)

        return interpolate(source(on_request=check), model="blend")

    clip = ending("EOF or filter EOF/reinit")
    assert [clip.get_frame(n).props["Number"] for n in range(10)] == [n // 2 for n in range(10)]
    with pytest.raises(vs.Error, match="has ended"):
        clip.get_frame(10)
    with pytest.raises(vs.Error, match="bad disk"):
        ending("bad disk").get_frame(9)


def test_a_players_endless_clip_without_a_rate_needs_input_fps():
    endless = vs.core.std.BlankClip(format=vs.YUV420P8, length=2**27, fpsnum=0, width=64, height=64)
    with pytest.raises(vfi_cli.VfiError, match="input_fps"):
        interpolate(endless, fps=60)
    clip = interpolate(endless, fps=600, input_fps=23.976023976, model="blend")
    assert len(clip) == 2**31 - 1 and clip.get_frame(10**9).props["_DurationDen"] == 600
    with pytest.raises(vfi_cli.VfiError, match="YUV444PS"):
        interpolate(vs.core.std.BlankClip(format=vs.YUV444PS))
