from hypothesis import given
from hypothesis import strategies as st

from fastwam.envs import EpisodeMonitor
from fastwam.envs.curriculum import CurriculumSettings
from fastwam.envs.journal import EpisodeJournal
from tests.toy import Counter


class EvenSeedsSucceed(Counter):
    """From their third step, of ten."""

    def __init__(self, signals=True):
        super().__init__(terminate_at=10)
        self._signals = signals

    def reset(self, *, seed=None, options=None):
        if self._signals:
            self._succeed_at = () if seed % 2 else range(3, 11)
        return super().reset(seed=seed)


def play(inner, stream=0, episodes=40, **settings):
    """Return each episode's seed, length, whether it was truncated, and whether it is logged."""
    env, played = EpisodeJournal(EpisodeMonitor(inner), {}, CurriculumSettings(**settings)), []
    for episode in range(episodes):
        env.reset(seed=None if episode else stream)
        length, terminated, truncated = 0, False, False
        while not (terminated or truncated):
            _, _, terminated, truncated, info = env.step(env.action_space.sample())
            length += 1
        assert ("is_success" in info) <= ("episode" in info)  # or SB3 would log it
        played.append((inner.resets[-1][0], length, truncated, "episode" in info))
    return played


def test_a_success_is_cut_short_by_a_truncation_and_only_whole_episodes_are_logged():
    played = play(EvenSeedsSucceed(), cut_after=2)
    first = next(index for index, (seed, *_) in enumerate(played) if seed % 2 == 0)
    for index, (seed, *outcome) in enumerate(played):
        if index <= first or index % 4 == 0:
            assert outcome == [10, False, True]
        else:
            assert outcome == ([10, False, False] if seed % 2 else [4, True, False])


@given(stream=st.integers(0, 1000))
def test_only_failed_starts_are_played_again_and_never_in_a_logged_episode(stream):
    played = play(EvenSeedsSucceed(), stream, retry_share=0.5)
    seeds = [seed for seed, *_ in played]
    again = [episode for index, episode in enumerate(played) if episode[0] in seeds[:index]]
    assert again
    assert all(seed % 2 and not is_logged for seed, _, _, is_logged in again)


def test_an_env_without_a_success_flag_plays_as_it_does_without_a_curriculum():
    plain = play(EvenSeedsSucceed(signals=False))
    assert play(EvenSeedsSucceed(signals=False), cut_after=1, retry_share=1.0) == plain
