import csv
import re
import shlex

import numpy as np
import pytest

from tests import scripted_arm as arm
from tests.browser import seen_in_browser

FRONT, WRIST = arm.CAMERAS
TASK = "=1+1<script>document.title='ran'</script>"


def at(episode, steps, keeps_clock=False):
    taken = {key: values[steps] for key, values in episode.items()}
    clock = np.arange(len(taken["action"])) / arm.FPS
    return taken if keeps_clock else taken | {"timestamp": clock}


def with_gap(episode):
    """The clock and the videos go on while no row is written."""
    return episode | {
        k: x for k, x in at(episode, np.r_[:8, 20:40], True).items() if k not in arm.CAMERAS
    }


def glitched(episode):
    episode[arm.STATE][17, 1] = 900
    return episode


FAULTS = {
    "idle for 4.8 s": lambda e: at(e, np.r_[[0] * 50, :40]),
    "12 frames were dropped": with_gap,
    "joints jump at step 8": lambda e: at(e, np.r_[:8, 22:40]),
    "seems swapped": lambda e: e | {FRONT: e[WRIST], WRIST: e[FRONT]},
    "wrist is frozen": lambda e: e | {WRIST: e[WRIST][np.arange(40).clip(max=5)]},
    "front is black": lambda e: e | {FRONT: 0 * e[FRONT]},
    "too short: 8 frames": lambda e: at(e, np.r_[:8]),
    "gripper.pos never closes": lambda e: e | {"action": e["action"] * (1, 1, 0)},
    "glitch": glitched,
}


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def inspected(module_cli):
    episodes = [plant(arm.record(seed)) for seed, plant in enumerate(FAULTS.values())]
    arm.write(module_cli.cwd / "<b>arm", [*episodes, *map(arm.record, range(20, 26))], TASK)
    module_cli.said = module_cli.ok("inspect", "data.path='<b>arm'", "out=page").stdout
    return module_cli


def test_each_planted_fault_is_named_in_its_episode_and_no_clean_one_is_flagged(inspected):
    table = rows(inspected.cwd / "page/episodes.csv")
    assert [int(row["episode"]) for row in table] == list(range(15))
    for row, words in zip(table, FAULTS, strict=False):
        assert words in row["problems"], row
    assert [row["problems"] for row in table[len(FAULTS) :]] == [""] * 6
    assert table[0]["task"] == f"'{TASK}"


def test_the_exclusion_can_be_pasted_and_leaves_what_training_repairs(inspected):
    (pasted,) = shlex.split(re.search("'data.exclude=.*", inspected.said)[0])
    assert pasted == "data.exclude=[1,2,3,4,5,6,7]"
    job = ["inspect", "data.path='<b>arm'", pasted, "data.episodes=[0,9,10]", "out=again"]
    inspected.ok(*job)
    assert "not empty" in inspected.refused(*job)
    inspected.ok(*job, "overwrite=true", "data.episodes=[9]")
    assert len(list(inspected.cwd.glob("again/videos/*.mp4"))) == 2


def test_a_page_never_replaces_the_recordings_videos(inspected):
    job = ["inspect", "data.path='<b>arm'", "out='<b>arm'", "overwrite=true"]
    assert "would replace <b>arm/videos" in inspected.refused(*job)


def test_a_trembling_joint_or_a_cameras_warm_up_excludes_nothing_and_sets_are_told_apart(cli):
    idle, warming = at(arm.record(0), np.r_[[0] * 50, :40]), arm.record(1)
    warming[FRONT][0] = 0
    for name, episodes in {
        "a": [idle, warming],
        "b": [FAULTS["front is black"](arm.record(2)), arm.record(3)],
    }.items():
        for episode in episodes:
            ticks = 0.088 * (np.arange(len(episode["action"])) % 2)
            episode |= {key: np.c_[episode[key], ticks] for key in ("action", arm.STATE)}
        arm.write(cli.cwd / name / "train", episodes, joints=[*arm.JOINTS, "wrist_roll.pos"])
    job = ["inspect", "data.path=[a/train,b/train]"]
    (pasted,) = shlex.split(re.search("'data.exclude=.*", cli.ok(*job).stdout)[0])
    assert pasted == f"data.exclude=['{cli.cwd}/b/train:0']"
    assert "1 of 3" in cli.ok(*job, pasted).stdout  # the idle start


def test_the_page_shows_videos_and_curves_worst_first_and_names_stay_text(inspected):
    page = inspected.cwd / "page/index.html"
    eager = (
        page.read_text().replace('preload="none"', 'preload="auto"').replace('loading="lazy"', "")
    )
    fields = (
        'headings: all("h1, h2", x => x.textContent), curves: all("img", x => x.naturalWidth), '
    )
    seen = seen_in_browser(page, eager, fields + 'videos: all("video", x => x.videoWidth)')
    assert (seen["title"], seen["scripts"], seen["headings"][0]) == ("fastwam inspect", 0, "<b>arm")
    order = [int(heading.split()[1]) for heading in seen["headings"][1:]]
    assert (sorted(order[:7]), order[7:9]) == (list(range(1, 8)), [0, 8])
    assert seen["headings"][1].endswith(TASK)
    assert seen["videos"] == [192] * 30 and len(list(filter(None, seen["curves"]))) == 15


@pytest.mark.parametrize("name", ["lerobot_v21_unitree_g1", "minari/D4RL/door/human-v2"])
def test_few_public_episodes_are_to_be_excluded(cli, sample_data, name):
    cli.ok("inspect", f"data.path={sample_data / name}", "data.allow=[failures]", "out=page")
    table = rows(cli.cwd / "page/episodes.csv")
    assert sum(bool(row["problems"]) for row in table) <= len(table) / 10
