import inspect
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtri
from stable_baselines3 import DDPG, PPO, SAC, TD3
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch.testing import assert_close

from fastwam.agents import FastSAC
from fastwam.agents.demonstrations import demonstration_buffer
from fastwam.agents.sac_settings import ExplorationSettings, NetworkSettings
from fastwam.agents.update import Batch
from fastwam.data import load_episodes
from fastwam.errors import InputError
from fastwam.export.sb3 import _as_stock_sac
from fastwam.nn.adamw import FusedAdamW
from fastwam.policies.value_heads import CategoricalHead
from fastwam.runs.installation import CONF
from tests.toy import Cliff, Point, write_demonstrations

SMALL = {"net_arch": [32, 32], "batch_size": 64, "learning_starts": 200, "seed": 0, "device": "cpu"}


def recipe(name):
    settings = yaml.safe_load((CONF / "algo" / f"{name}.yaml").read_text())
    settings = settings.get("algo", settings)
    return {key: x for key, x in settings.items() if key not in ("_target_", "defaults")}


def stock_weights(stock):
    """Arrange stock SB3's weights as FastSAC's state dict."""
    actor = stock.actor
    layers = [(m.weight, m.bias) for m in actor.latent_pi[::2]]
    heads = (actor.mu, actor.log_std)
    layers.append((torch.cat([h.weight for h in heads]), torch.cat([h.bias for h in heads])))
    ensembles = {"actor": [layers], "actor_average": [layers]}
    for name in ("critic", "critic_target"):
        networks = getattr(stock, name).q_networks
        ensembles[name] = [[(m.weight, m.bias) for m in network[::2]] for network in networks]
    weights = {}
    for name, members in ensembles.items():
        for index, layer in enumerate(zip(*members, strict=True)):
            weights[f"{name}.weight{index}"] = torch.stack([w.T for w, _ in layer]).detach()
            weights[f"{name}.bias{index}"] = torch.stack([b[None] for _, b in layer]).detach()
    return weights


@pytest.mark.parametrize("compiled", [False, True])
def test_the_classic_update_equals_stock_sb3s(compiled):
    env = gym.make("Hopper-v5")  # it has terminal steps
    stock = SAC("MlpPolicy", env, learning_starts=300, seed=0, device="cpu").learn(300)
    # `auto` takes bfloat16 for the PyTorch update where the processor has it.
    settings = recipe("sac_classic") | {"compiled": compiled, "precision": "float32"}
    ours = FastSAC("MlpPolicy", env, **settings, device="cpu")
    ours.policy.load_state_dict(stock_weights(stock))
    stock.set_logger(Logger(None, []))
    before = deepcopy(ours.policy.state_dict())
    assert stock.replay_buffer.dones.any()

    for update in range(5):
        np.random.seed(update)
        torch.manual_seed(update)
        stock.train(gradient_steps=1, batch_size=256)
        np.random.seed(update)
        torch.manual_seed(update)
        obs, actions, next_obs, dones, rewards, _ = stock.replay_buffer.sample(256)
        noise = [torch.randn(256, 3) for _ in range(2)]
        batch = (obs, actions, next_obs, rewards, 0.99 * (1 - dones), *noise)
        ours._learner.start(Batch(*(x[None].float() for x in batch)), 3e-4, update, step=0)
        ours.policy.wait_for_updates()
        for name in ("critic_loss", "actor_loss", "ent_coef"):
            expected = stock.logger.name_to_value[f"train/{name}"]
            assert ours._learner.losses[name] == pytest.approx(expected, rel=1e-4)

    assert_close(ours.log_ent_coef, stock.log_ent_coef.detach())
    for name, expected in stock_weights(stock).items():
        actual = ours.policy.state_dict()[name]
        assert (actual - expected).norm() < 0.01 * (expected - before[name]).norm(), name


@pytest.mark.parametrize(
    ("name", "stock"),
    [("sac_classic", SAC), ("sb3_sac", SAC), ("td3", TD3), ("ddpg", DDPG), ("ppo", PPO)],
)
def test_a_baseline_has_stock_sb3s_defaults(name, stock):
    defaults = {k: p.default for k, p in inspect.signature(stock).parameters.items()}
    ours = recipe(name)
    widths = ours.pop("policy_kwargs", ours)["net_arch"]
    shared = {key: value for key, value in ours.items() if key in defaults}
    assert shared == {key: defaults[key] for key in shared}
    expected = stock("MlpPolicy", Point(), device="cpu").policy.net_arch
    assert widths == (expected["pi"] if stock is PPO else expected)


def test_the_class_defaults_are_the_tuned_recipe():
    parameters = {**inspect.signature(SAC).parameters, **inspect.signature(FastSAC).parameters}
    for part in (NetworkSettings, ExplorationSettings):
        parameters |= inspect.signature(part).parameters
    defaults = {key: parameters[key].default for key in recipe("sac")}
    assert {**defaults, "net_arch": list(defaults["net_arch"])} == recipe("sac")


def test_the_optimiser_equals_torchs_adamw():
    ours, theirs = torch.randn(7), torch.zeros(7, requires_grad=True)
    theirs.data.copy_(ours)
    fused, reference = FusedAdamW([ours], 0.1), torch.optim.AdamW([theirs], 0.01, weight_decay=0.1)
    for _ in range(5):
        theirs.grad = torch.randn(7)
        fused.step([theirs.grad.clone()], 0.01)
        reference.step()
    assert_close(ours, theirs.detach())


@given(
    low=st.floats(-100, 100),
    width=st.floats(0.5, 100),
    share=st.floats(0, 1),
    terminal=st.booleans(),
)
def test_a_categorical_backup_has_the_bellman_equations_mean(low, width, share, terminal):
    head, reward = CategoricalHead(21, gamma=0.9), low + share * width
    for seen in ((low, False), (low + width, False), (reward, terminal)):
        head.widen_support(*seen)
    prediction = torch.randn(1, 21, generator=torch.Generator().manual_seed(0)).softmax(-1)
    discount = 0.0 if terminal else 0.9
    rescaled = head.rescale(np.float64(reward), discount).item()
    target = head.td_target(prediction, *torch.tensor([rescaled, discount, 0.0]).view(3, 1, 1))

    support = np.linspace(*head.low, *head.high, 21)
    expected = reward + discount * prediction[0].numpy() @ support
    assert target.sum().item() == pytest.approx(1, abs=1e-5)
    assert target[0].numpy() @ support == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (1e3, 0), (1, -500)])
def test_it_learns_at_any_scale_of_reward(scale, shift):
    model = FastSAC("MlpPolicy", Point(scale, shift), **SMALL).learn(1200)
    score, _ = evaluate_policy(model, Monitor(Point()), 20)
    assert score > -4


@pytest.mark.parametrize(("reward", "length"), [(5.0, 20), (-5.0, 1)])
def test_it_ends_an_episode_early_only_when_that_pays(reward, length):
    model = FastSAC("MlpPolicy", Cliff(reward), **SMALL).learn(600)
    _, lengths = evaluate_policy(model, Monitor(Cliff(reward)), 1, return_episode_rewards=True)
    assert lengths == [length]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_it_learns_in_each_precision(precision):
    model = FastSAC("MlpPolicy", Point(), precision=precision, **SMALL).learn(1000)
    assert evaluate_policy(model, Monitor(Point()), 20)[0] > -4


def test_a_shape_in_policy_kwargs_is_refused_and_not_passed_over():
    with pytest.raises(ValueError, match="net_arch is the agent's own argument"):
        FastSAC("MlpPolicy", Point(), policy_kwargs={"net_arch": [8]})


def test_its_policy_is_saved_alone_as_sb3s_are(tmp_path):
    policy = FastSAC("MlpPolicy", Point(), net_arch=[8], n_atoms=5, buffer_size=1).policy
    policy.save(tmp_path / "policy.pt")
    loaded = type(policy).load(tmp_path / "policy.pt", device="cpu")
    assert_close(loaded.state_dict(), policy.state_dict(), rtol=0, atol=0)


def test_the_critics_batch_norm_is_pytorchs_over_both_kinds_of_pair():
    policy = FastSAC("MlpPolicy", Point(), critic_batch_norm=True, n_critics=1, **SMALL).policy
    *hidden, last = ((weight[0], bias[0]) for weight, bias in policy.critic.layers)
    norms = [torch.nn.BatchNorm1d(n, momentum=0.01, affine=False) for n in policy.critic.sizes[:-1]]

    def expected(x, training):
        x = norms[0].train(training)(x)
        for norm, (weight, bias) in zip(norms[1:], hidden, strict=True):
            x = (norm.train(training)(x @ weight) + bias).relu()
        return x @ last[0] + last[1]

    pairs = 3 * torch.randn(2000, 3) + 1
    outputs = policy.critic.forward(pairs[:1000], beside=pairs[1000:])[0]
    assert_close(outputs, expected(pairs, True)[:1000], rtol=1e-4, atol=1e-4)
    # PyTorch's running variance is the unbiased one.
    assert_close(policy.critic.forward(pairs)[0], expected(pairs, False), rtol=1e-3, atol=1e-3)


def test_exported_critics_give_the_same_values():
    ours = FastSAC("MlpPolicy", Point(), layer_norm=False, n_atoms=1, **SMALL)
    obs, actions = torch.randn(5, 2), torch.randn(5, 1)
    values = _as_stock_sac(ours, Point()).critic(obs, actions)
    assert_close(torch.stack(values), ours.policy.q_values(obs, actions))


def test_it_survives_sb3s_own_save_and_load(tmp_path):
    model = FastSAC("MlpPolicy", Point(), **SMALL).learn(250)
    model.save(tmp_path / "model")
    loaded = FastSAC.load(tmp_path / "model", env=Point(), device="cpu")
    assert_close(loaded.get_parameters(), model.get_parameters(), rtol=0, atol=0)
    loaded.learn(20, reset_num_timesteps=False)
    assert not torch.equal(loaded.log_ent_coef, model.log_ent_coef)


def test_a_loaded_agent_explores_with_another_number_of_envs(tmp_path):
    FastSAC("MlpPolicy", Point(), **SMALL).save(tmp_path / "model")
    loaded = FastSAC.load(tmp_path / "model", env=DummyVecEnv([Point] * 2), device="cpu").learn(20)
    first, second = loaded.replay_buffer.actions[9]
    assert first != second


def test_the_noise_is_correlated_only_at_the_start_of_each_episode():
    envs = DummyVecEnv([Point] * 10)
    model = FastSAC("MlpPolicy", envs, correlated_steps=8, **SMALL | {"learning_starts": 4000})
    uniform = (
        model.learn(4000).replay_buffer.actions[:400].reshape(20, 20, 10)
    )  # episode, step, env
    noise = ndtri((uniform + 1) / 2)

    def correlation(start, end):
        return np.corrcoef(noise[:, start:end].ravel(), noise[:, start + 1 : end + 1].ravel())[0, 1]

    assert correlation(0, 7) == pytest.approx(0.8, abs=0.05)
    assert correlation(7, 19) == pytest.approx(0.0, abs=0.05)


def test_holds_come_in_every_second_episode_and_no_return_runs_on_into_one():
    settings = {"hold_rate": 0.3, "holds_start": 200, "correlated_steps": 6, "learning_starts": 0}
    model = FastSAC("MlpPolicy", Point(), **SMALL | settings, gradient_steps=0).learn(2000)
    buffer = model.replay_buffer
    cuts = (buffer.timeouts * (1 - buffer.dones))[:2000].reshape(100, 20)  # episode, step
    assert cuts[11::2, :5].sum() == cuts.sum() > 30

    actions = buffer.actions[:2000].ravel()
    repeated = np.flatnonzero(actions[1:] == actions[:-1])
    starts = repeated[~np.isin(repeated - 1, repeated)]
    assert 0.3 < len(starts) / cuts.sum() < 0.7  # the one value is held half of the time
    assert cuts.ravel()[starts - 1].all()


def test_a_share_of_each_batch_comes_from_the_demonstrations(tmp_path):
    episodes = load_episodes(write_demonstrations(tmp_path / "demos.hdf5", episodes=2))
    model = FastSAC("MlpPolicy", Point(shift=100), n_steps=2, gamma=0.5, n_atoms=1)
    model.use_demonstrations(demonstration_buffer(model, episodes))
    model.learn(30)

    returns = {}  # by position; an episode's last step has no second reward
    for episode in episodes:
        two_steps = episode.reward + 0.5 * np.append(episode.reward[1:], 0)
        returns |= dict(zip(episode.state["state"][:, 0].tolist(), two_steps, strict=True))
    batches = model._draw(20, batch_size=16)
    assert len(batches.rewards) == 20
    for batch in map(Batch, *batches):
        shown = batch.rewards[:, 0] <= 0
        assert shown.sum() == 4
        expected = [returns[x] for x in batch.observations[shown, 0].tolist()]
        np.testing.assert_allclose(batch.rewards[shown, 0], expected, atol=1e-6)


def test_updates_in_bursts_add_up_to_one_a_step():
    model = FastSAC("MlpPolicy", Point(), learning_starts=10, update_burst=8, net_arch=[8])
    assert model.learn(25)._n_updates == 8
    assert model.learn(1, reset_num_timesteps=False)._n_updates == 16


@pytest.mark.parametrize(("setting", "entropy"), [("auto", -3), ("auto_0.5", -1.5), (0.5, 0.5)])
def test_an_automatic_target_entropy_grows_with_the_action(setting, entropy):
    model = FastSAC("MlpPolicy", "Hopper-v5", target_entropy=setting, buffer_size=10)
    assert model.target_entropy == entropy


@pytest.mark.parametrize("name", ["ent_coef", "target_entropy"])
@pytest.mark.parametrize("value", ["automatic", "auto_", "auto_nan"])
def test_a_misspelt_auto_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        FastSAC("MlpPolicy", Point(), **{name: value})
