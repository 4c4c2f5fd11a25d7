"""What is wrong with an episode, and how much that matters."""

from dataclasses import dataclass, field
from enum import IntEnum

from fastwam.data.episodes import Episode


class Severity(IntEnum):
    NOTE = 0  # usual in people's recordings, and training sees to it
    HANDLED = 1  # a fault that training trims or leaves out
    EXCLUDE = 2  # a fault that training would learn from


@dataclass(frozen=True)
class Finding:
    severity: Severity
    text: str


@dataclass(eq=False)
class Inspected:
    """An episode as it was recorded.

    Attributes:
        label: Its name in `data.exclude`.
        videos: The page's file for each camera.
    """

    episode: Episode
    label: str
    findings: list[Finding] = field(default_factory=list)
    videos: dict[str, str] = field(default_factory=dict)

    @property
    def problems(self) -> list[str]:
        worst_first = sorted(self.findings, key=lambda finding: -finding.severity)
        return [finding.text for finding in worst_first if finding.severity]

    @property
    def notes(self) -> list[str]:
        return [finding.text for finding in self.findings if not finding.severity]

    @property
    def severity(self) -> Severity:
        return max((finding.severity for finding in self.findings), default=Severity.NOTE)

    def add(self, severity: Severity, text: str) -> None:
        self.findings.append(Finding(severity, text))

    def duration(self, steps: int) -> str:
        fps = self.episode.about.fps
        return f"{steps / fps:.1f} s" if fps else f"{steps} steps"
