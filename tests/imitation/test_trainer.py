import pytest
from stable_baselines3.common.callbacks import StopTrainingOnRewardThreshold

from fastwam.data import load_episodes
from fastwam.evaluation import EvalMetricCallback
from fastwam.imitation import BehaviourCloning
from fastwam.policies.layout import Layout
from fastwam.policies.preprocessor import Preprocessor
from tests.toy import Point, write_demonstrations


@pytest.fixture
def model(tmp_path):
    sizes = {"state": {"state": 2}, "action": {"action": 1}, "transformed": {"action": 1}}
    plain = {"transforms": [], "mode": None, "exception_mode": {}, "min_std": 0, "stepwise": False}
    preprocessor = Preprocessor(
        Layout(**sizes, **plain, state_dims=1, cameras=[], image_size=24, horizon=2), None
    )
    rates = {"learning_rate": 1e-2, "final_rate_share": 0.1, "weight_decay": 0, "state_noise": 0}
    shape = {"batch_size": 32, "net_arch": [16], "execute": 1}
    spaces = (Point().observation_space, Point().action_space)
    model = BehaviourCloning(preprocessor, *spaces, None, **rates, **shape)
    model.set_samples(
        preprocessor.samples(load_episodes(write_demonstrations(tmp_path / "demos.hdf5")))
    )
    return model


def test_it_learns_in_a_plain_script_until_a_callback_stops_it(model):
    evaluation = EvalMetricCallback(Point(), StopTrainingOnRewardThreshold(-3), eval_freq=20)
    model.learn(2000, evaluation)
    assert evaluation.scores["return_mean"] > -3
    assert model.num_timesteps == evaluation.last_step < 2000
