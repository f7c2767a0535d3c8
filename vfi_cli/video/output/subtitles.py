"""Text subtitles, from any text codec to the one that a container takes."""

import av
from av.subtitles.subtitle import AssSubtitle

TEXT_CODECS = ("subrip", "webvtt", "mov_text")


def convert_cue(packet: av.Packet, codec: str) -> av.Packet | None:
    """The cue's words and times, without styling. None if it has no words."""
    try:
        parts = packet.decode()
    except av.InvalidDataError:
        return None
    text = b"\n".join(part.dialogue for part in parts if isinstance(part, AssSubtitle)).strip()
    if not text:
        return None
    if codec == "webvtt":
        text = text.replace(b"&", b"&amp;").replace(b"<", b"&lt;").replace(b">", b"&gt;")
    if codec == "mov_text":
        text = len(text[:0xFFFF]).to_bytes(2, "big") + text[:0xFFFF]
    cue = av.Packet(text)
    cue.pts = cue.dts = packet.pts
    cue.duration, cue.time_base, cue.is_keyframe = packet.duration, packet.time_base, True
    return cue
