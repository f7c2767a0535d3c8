"""Generated scenes, whose flow is known exactly."""

from vfi_cli.training.synthetic.scenes import Scenes, SceneSettings

__all__ = ["SceneSettings", "Scenes"]
