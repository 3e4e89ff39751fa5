"""Every form of a model gives QuantEcon's values, with allowed actions, a discount and terminal rewards."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quantecon import markov
from reference import induct, random_model
from scipy import sparse

import jaxpsrl as jp
from jaxpsrl import _machine
from jaxpsrl.planning import induction

S, A, K, H, DISCOUNT = 7, 3, 4, 40, 0.9


class Model:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.after, self.chance = rng.integers(S, size=(S, A, K)), rng.dirichlet(np.ones(K), (S, A))
        self.by_move = rng.normal(5, 2, (S, A, S))
        self.paid = np.take_along_axis(self.by_move, self.after, -1)
        self.p = (self.chance[..., None] * (self.after[..., None] == np.arange(S))).sum(2)
        self.r = (self.p * self.by_move).sum(-1)
        self.mask = rng.permuted(np.c_[np.ones(S, bool), rng.random((S, A - 1)) < 0.5], axis=1)
        self.mask[0] = True, False, True
        self.terminal = rng.normal(0, 300, S)
        self.options = {"discount": DISCOUNT, "terminal_rewards": self.terminal, "initial": rng.dirichlet(np.ones(S))}

    def spoilt(self, table, value):
        return np.where(self.mask.reshape(S, A, *[1] * (table.ndim - 2)), table, value)

    def matrices(self, table, kind=sparse.csr_array):
        return [kind(self.spoilt(table, 0)[:, action]) for action in range(A)]

    def ragged(self, table):
        """Each state's allowed actions first."""
        return [row[mask].tolist() for row, mask in zip(table, self.mask, strict=True)]

    def optimum(self):
        process = markov.DiscreteDP(self.spoilt(self.r, -np.inf), self.p, DISCOUNT)
        return markov.backward_induction(process, H, self.terminal)


FORMS = {
    "mask": lambda m: (m.spoilt(m.p, np.nan), m.spoilt(m.r, 1e9), {"allowed": m.mask}),
    "-inf": lambda m: (m.spoilt(m.p, 0), m.spoilt(m.r, -np.inf), {}),
    "-inf by move": lambda m: (m.p, np.where(m.p > 0, m.spoilt(m.by_move, -np.inf), -np.inf), {}),
    "masked": lambda m: (m.p, np.ma.array(m.r, mask=~m.mask), {}),
    "action first": lambda m: (m.p.swapaxes(0, 1), m.spoilt(m.r, -np.inf), {"layout": "action_first"}),
    "action first, by move": lambda m: (
        m.p.swapaxes(0, 1),
        m.by_move.swapaxes(0, 1),
        {"layout": "action_first", "allowed": m.mask},
    ),
    "by stage": lambda m: (m.p, np.broadcast_to(m.spoilt(m.r, -np.inf), (H, S, A)), {}),
    "all by stage": lambda m: (np.broadcast_to(m.p, (H, S, A, S)), m.r, {"allowed": m.mask}),
    "csr": lambda m: (m.matrices(m.p), m.r, {}),
    "coo, by move": lambda m: (m.matrices(m.p, sparse.coo_matrix), m.matrices(m.by_move), {}),
    "csc, dense by move": lambda m: (m.matrices(m.p, sparse.csc_array), m.by_move.swapaxes(0, 1), {}),
    "one matrix": lambda m: (sparse.csr_array(m.p.reshape(S * A, S)), m.by_move, {"allowed": m.mask}),
    "successors": lambda m: (m.spoilt(m.after, -1), m.chance, m.spoilt(m.r, -np.inf), {}),
    "successors, by outcome": lambda m: (m.after, m.spoilt(m.chance, 0), m.paid, {"allowed": m.mask}),
}


def build(model, form):
    *arrays, options = FORMS[form](model)
    return (jp.from_successors if len(arrays) == 3 else jp.make_mdp)(*arrays, H, **options, **model.options)


@pytest.mark.parametrize("form", FORMS)
@given(seed=st.integers(0, 2**32))
def test_values_are_quantecons(form, seed):
    model = Model(seed)
    mdp, (values, policy) = build(model, form), model.optimum()
    best, expected = jp.solve(mdp), model.options["initial"] @ values[0]
    np.testing.assert_allclose(np.max(best.q, -1), values[:-1], rtol=1e-5, atol=2e-4)
    np.testing.assert_array_equal(np.isneginf(best.q), np.broadcast_to(~model.mask, (H, S, A)))
    np.testing.assert_allclose([best.value, jp.evaluate(mdp, policy)], expected, rtol=1e-5)
    payable = model.r[model.mask] if mdp.move_rewards is None else model.paid[model.mask]
    np.testing.assert_allclose(mdp.reward_range, [payable.min(), payable.max()], rtol=1e-6)


def test_a_shorter_list_of_actions_forbids_the_rest():
    model = Model(1)
    mdp = jp.make_mdp(model.ragged(model.p), model.ragged(model.r), H, **model.options)
    assert jp.solve(mdp).value == pytest.approx(model.options["initial"] @ model.optimum()[0][0], rel=1e-5)


@pytest.mark.parametrize("form", ["mask", "successors"])
def test_stationary_policies_are_evaluated_as_linear_algebra_says(form):
    model = Model(2)
    mdp, uniform, first = build(model, form), model.mask / model.mask.sum(1, keepdims=True), model.mask.argmax(1)
    for policy, chances in (uniform, uniform), (first, np.eye(A)[first]), (dict(enumerate(first)), np.eye(A)[first]):
        step, paid = DISCOUNT * np.einsum("sa,saj->sj", chances, model.p), (chances * model.r).sum(1)
        forever, last = np.linalg.solve(np.eye(S) - step, paid), np.linalg.matrix_power(step, H)
        expected = model.options["initial"] @ (forever + last @ (model.terminal - forever))
        assert jp.evaluate(mdp, policy) == pytest.approx(expected, rel=1e-5)


def test_rewards_and_allowed_actions_may_change_with_the_stage_while_moves_do_not():
    model, rng = Model(3), np.random.default_rng(0)
    rewards = np.where(rng.random((H, S, A)) < [0, 0.5, 0.5], -np.inf, rng.normal(size=(H, S, A)))
    values = model.terminal
    for paid in rewards[::-1]:
        values = (paid + DISCOUNT * model.p @ values).max(1)
    mdp = jp.from_successors(model.after, model.chance, rewards, H, **model.options)
    assert mdp.probabilities.shape == (S, A, K)
    assert jp.solve(mdp).value == pytest.approx(model.options["initial"] @ values, rel=1e-5)


def test_a_discount_near_one_keeps_its_digits():
    mdp = jp.make_mdp([[[1, 0]], [[0, 1]]], [[1], [0]], 10_000, discount=0.9999)
    assert jp.solve(mdp).value == pytest.approx((1 - 0.9999**10_000) / 1e-4, rel=2e-6)


def test_a_vast_terminal_penalty_hides_no_gap():
    p, r = random_model(0, 3, 2)
    trap = np.pad(p, [(0, 1), (0, 0), (0, 1)])
    trap[3, :, 3] = 1
    mdp = jp.make_mdp(trap, np.pad(r, [(0, 1), (0, 0)]), H, terminal_rewards={3: -1e9})
    np.testing.assert_allclose(jp.solve(mdp).q[:, :3], induct(p, r, H)[0], rtol=1e-5)


def test_a_batch_mixes_whole_and_sparse_members_with_their_own_settings():
    members = [build(Model(4), "mask"), build(Model(5), "successors, by outcome")]
    members.append(jp.make_mdp(*random_model(0, S, A), H, discount=DISCOUNT))
    values = jax.vmap(jp.solve)(jp.stack(members)).value
    np.testing.assert_allclose(values, [jp.solve(mdp).value for mdp in members], rtol=1e-5)
    with pytest.raises(ValueError, match="must share them"):
        jp.priors.mixture(members)


def test_a_sparse_mdp_is_never_made_dense(monkeypatch):
    """Its whole table would take 300 GiB."""
    states = 200_000
    after = (np.arange(states)[:, None, None] + np.array([[0], [1]])) % states

    def ring(rewards):
        return jp.from_successors(after, np.ones(after.shape), rewards, 12)

    rewards = np.zeros((states, 2), np.float32)
    rewards[3, 0] = 1
    best = jp.solve(mdp := ring(rewards))
    assert jax.jit(lambda: best.policy[0, 0])() == 1  # what is computed on demand must not keep a tracer
    assert best.value == jp.evaluate(mdp, best.policy) == best.q[0, 0].max() == 9
    assert jax.grad(lambda rewards: jp.solve(ring(rewards)).value)(rewards)[3, 0] == 9
    with pytest.raises(ValueError, match=r"whole table.*GiB"):
        _ = mdp.transitions
    monkeypatch.setattr(_machine, "memory", lambda: 4 * induction.MOST_Q)
    with pytest.raises(ValueError, match=r"A policy for 200000 states.*GiB"):
        jp.solve(ring(rewards).replace(sizes=mdp.sizes._replace(horizon=1000)))


def test_one_wide_row_that_would_not_fit_is_refused_before_any_work():
    wide = sparse.vstack([np.full((1, 10**5), 1e-5), sparse.eye_array(10**5, format="csr")[1:]])
    with pytest.raises(ValueError, match=r"the widest of which has 100,000 successors.*GiB"):
        jp.make_mdp([wide], np.zeros((10**5, 1)), 5)


NAMES = {"state_names": ["empty", "full"], "action_names": ["wait", "order"]}
P, R = [[[1, 0], [0, 1]], [[0.5, 0.5], [0, 1]]], [[0, -1], [2, -np.inf]]


def test_where_all_sizes_are_equal_rewards_shaped_like_the_transitions_are_by_next_state(caplog):
    r = np.arange(8.0).reshape(2, 2, 2)
    np.testing.assert_array_equal(jp.make_mdp(P, r[..., None], 2).rewards, r)
    assert not caplog.text
    np.testing.assert_array_equal(jp.make_mdp(P, r, 2).rewards, (P * r).sum(-1))
    assert "rewards[..., None] if they are by stage" in caplog.text
    with pytest.raises(ValueError, match="could be by next state or by stage"):
        jp.from_successors(np.zeros((2, 2, 2), int), P, r, 2)


def test_names_stand_for_states_and_actions():
    mdp = jp.make_mdp(P, R, 3, initial="full", terminal_rewards={"empty": -4}, **NAMES)
    assert jp.evaluate(mdp, {"empty": "wait"}) == 2 + 1 + 0.5 - 4 * 7 / 8
    assert (mdp.state_names, mdp.action_names) == (("empty", "full"), ("wait", "order"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": [[0, 1], [-np.inf] * 2]}, "No action is allowed at state 'full'"),
        ({"allowed": [[1, 1], [0, 1]]}, "No action is allowed at state 'full'"),
        ({"allowed": [[1, 2], [1, 1]]}, "allowed is 2 at state 'empty', action 'order'"),
        ({"allowed": [True, True]}, r"allowed has shape \(2,\)"),
        ({"rewards": [[0, np.nan], [1, 1]]}, "rewards is nan at state 'empty', action 'order'"),
        ({"transitions": [[[1, 0], [0, 0]], P[1]]}, "is 0 at state 'empty', action 'order'.*pass allowed="),
        ({"rewards": np.ones((2, 2, 2)), "horizon": 2, "layout": "action_first"}, "could be by next state or by stage"),
        ({"transitions": [P[0], P[1][:1]]}, "State 1 has 1 actions in transitions, but 2 in rewards"),
        ({"transitions": [sparse.eye_array(2), sparse.eye_array(3)]}, r"action 1 has shape \(3, 3\)"),
        ({"transitions": [sparse.eye_array(2) / 2] * 2}, "is 0.5 at state 'empty', action 'wait'"),
        ({"layout": "actions"}, "layout must be one of"),
        ({"discount": 1.01}, "discount is 1.01"),
        ({"terminal_rewards": [0, np.nan]}, "terminal_rewards is nan at state 'full'"),
        ({"terminal_rewards": [0]}, "one for each state"),
        ({"initial": "ful"}, "initial names 'ful', which is no state. The nearest is 'full'"),
        ({"state_names": ["a", "a"]}, "state_names has 'a' more than once"),
        ({"action_names": ["a"]}, "action_names has 1 names, but must have 2"),
    ],
)
def test_bad_models_are_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        jp.make_mdp(**{"transitions": P, "rewards": R, "horizon": 3} | NAMES | changes)


@pytest.mark.parametrize("successor", [-1, 2, 0.5])
def test_a_successor_must_be_a_state(successor):
    with pytest.raises(ValueError, match=f"successors is {successor} at state 1, action 0, outcome 0"):
        jp.from_successors([[[0]], [[successor]]], np.ones((2, 1, 1)), np.zeros((2, 1)), 3)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], "takes action 'order' at state 'full', where it is not allowed"),
        ([[0.5, 0.5], [0.9, 0.1]], "takes action 'order' at state 'full'"),
        ([[0, 0], [1, 1]], "takes action 'order' at stage 1, state 'full'"),
        ([[0, 1], [1, 0]], r"could be \(H, S\) actions or \(S, A\) probabilities"),
        ({"empty": "ordre"}, "unknown action 'ordre'. The nearest is 'order'"),
        ({"full": "wait"}, "no action for state 'empty'"),
    ],
)
def test_bad_policies_are_refused_by_name(policy, message):
    with pytest.raises(ValueError, match=message):
        jp.evaluate(jp.make_mdp(P, R, 2, **NAMES), policy)
