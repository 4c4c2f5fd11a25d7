"""`fastwam report`: turn runs and sweeps into tables, figures and one page."""

from pathlib import Path

from omegaconf import DictConfig

from fastwam.config.nodes import Config
from fastwam.config.request import Request
from fastwam.errors import InputError, require_count, require_number
from fastwam.reports.figures import draw
from fastwam.reports.page import write_page
from fastwam.reports.published import Published, read_published
from fastwam.reports.report import analyse
from fastwam.reports.runs import read_runs
from fastwam.reports.sheets import write_sheets
from fastwam.reports.statistics import Estimator
from fastwam.reports.summary import Options
from fastwam.reports.tables import write_tables
from fastwam.reports.terminal import print_report
from fastwam.runs.files import to_yaml, write_text
from fastwam.runs.folder import RunFolder


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    config = request.config
    if not (roots := [Path(name).expanduser() for name in _listed(config["runs"])]):
        raise InputError("Name a run or a sweep: fastwam report SWEEP [RUN_OR_SWEEP ...]")
    options, published = _options(config), _published(config["published"])

    with RunFolder.claim(request.folder, "report") as out:
        out.require_unused()
        report = analyse(read_runs(roots), options, published)
        print_report(report)
        write_text(out.config, to_yaml(config))
        sheets = write_sheets(report, out.path) + write_tables(report, out.path)
        figures, page = out.path / "figures", out.path / "report.html"
        drawings = [
            draw(section.summary, options, section.published, figures / f"protocol{number}")
            for number, section in enumerate(report.sections, 1)
        ]
        write_page(report, drawings, page)

    print(f"Page     {page}")
    print(f"Tables   {', '.join(map(str, sheets))}")
    if drawings:
        print(f"Figures  {figures}")


def _options(config: Config) -> Options:
    require_count("top", config["top"])
    require_count("resamples", config["resamples"], least=100)
    require_count("seed", config["seed"], least=0)
    if not isinstance(lower := config["lower_is_better"], bool):
        raise InputError(f"lower_is_better must be true or false, but is {lower!r}.")
    if not isinstance(names := config["names"] or {}, dict):
        raise InputError(f"names must look like {{Ours:RUN}}, but is {names!r}.")
    folders = {str(name): Path(str(folder)).expanduser() for name, folder in names.items()}
    score = None if config["score"] is None else str(config["score"])
    estimator = Estimator(config["resamples"], config["seed"])
    return Options(score, lower, _scale(config["scale"]), folders, config["top"], estimator)


def _scale(scale: object) -> dict[str, list[float]]:
    if scale is None:
        return {}
    if not isinstance(scale, dict):
        raise InputError(f"scale must look like {{Pendulum-v1:[-1200,-150]}}, but is {scale!r}.")
    for task, ends in scale.items():
        if not isinstance(ends, list) or len(ends) != 2:
            raise InputError(f"scale.{task} must be [low,high], but is {ends!r}.")
        for end in ends:
            require_number(f"scale.{task}", end)
        if ends[0] >= ends[1]:
            raise InputError(f"scale.{task} must go from low to high, but is {ends}.")
    return {str(task): ends for task, ends in scale.items()}


def _published(node: object) -> list[Published]:
    if not isinstance(node, dict):
        raise InputError(f"Name the file of published curves with published.path={node}.")
    methods, other_protocol = _listed(node["methods"]), _listed(node["other_protocol"])
    if node["path"] is not None:
        return read_published(Path(str(node["path"])).expanduser(), methods, other_protocol)
    if methods or other_protocol:
        raise InputError("published.methods and published.other_protocol need published.path.")
    return []


def _listed(value: object) -> list[str]:
    """Accept a list, or one name without its brackets."""
    listed = value if isinstance(value, list) else [value]
    return [str(name) for name in listed if name is not None]
