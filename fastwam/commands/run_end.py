"""What `fastwam train` does with the checkpoint that it hands over: a score and a video."""

from pathlib import Path

from fastwam.commands.scoring import play_tasks
from fastwam.commands.videos import record_videos
from fastwam.config.nodes import Config
from fastwam.config.settings import TrainSettings
from fastwam.policies.policy import Policy
from fastwam.policies.stored import read_policy
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.runs.logger import RunLogger
from fastwam.runs.seeds import Stream, derive_seed
from fastwam.training.envs import EnvFactory


def load_own(checkpoint: Checkpoint, settings: TrainSettings, config: Config) -> Policy:
    loaded = read_policy(checkpoint, settings.device, trust=True, config=config)
    return Policy.of(loaded.spec, loaded.actor)  # which warns of nothing


def _replay_envs(settings: TrainSettings, folder: RunFolder, checkpoint: Checkpoint) -> EnvFactory:
    assert settings.env is not None
    factory = EnvFactory(settings.env, settings.wrapper, folder.path)
    return factory.at(checkpoint.manifest.get("scheduled", {}))


def fresh_scores(
    settings: TrainSettings, config: Config, folder: RunFolder, checkpoint: Checkpoint
) -> dict[str, float] | None:
    """Score an earlier checkpoint again, since the episodes that chose it would flatter it."""
    rules, step = settings.eval, checkpoint.manifest["step"]
    if step == folder.read_result().get("step", step):
        return None
    evaluation, _ = play_tasks(
        load_own(checkpoint, settings, config),
        _replay_envs(settings, folder, checkpoint).without_recorders(),
        derive_seed(settings.seed, Stream.EVALUATION),
        *(rules.episodes, rules.deterministic, rules.max_steps),
    )
    return evaluation.scores()


def record_run_videos(
    settings: TrainSettings,
    config: Config,
    folder: RunFolder,
    checkpoint: Checkpoint,
    logger: RunLogger,
) -> list[Path]:
    if not settings.video.episodes or settings.env is None:
        return []
    videos = record_videos(
        {"": (load_own(checkpoint, settings, config), _replay_envs(settings, folder, checkpoint))},
        settings,
        folder,
        settings.eval.deterministic,
        settings.eval.max_steps,
    )
    if videos:
        logger.add_video("eval/video", videos[0], folder.read_result()["steps"])
    return videos
