"""The server normalises for itself, so LeRobot's processors only rename the cameras."""

from typing import Any

from lerobot.processor import (
    PolicyProcessorPipeline,
    RenameObservationsProcessorStep,
    policy_action_to_transition,
    transition_to_policy_action,
)


def make_fastwam_remote_pre_post_processors_from_pretrained(
    preprocessor_overrides: dict[str, Any] | None = None, **_: Any
) -> tuple[PolicyProcessorPipeline, PolicyProcessorPipeline]:
    renaming = (preprocessor_overrides or {}).get("rename_observations_processor", {})
    return (
        PolicyProcessorPipeline(steps=[RenameObservationsProcessorStep(**renaming)]),
        PolicyProcessorPipeline(
            steps=[],
            to_transition=policy_action_to_transition,
            to_output=transition_to_policy_action,
        ),
    )
