import pytest

import jaxpsrl as jp
from jaxpsrl._compiler import backend, widths
from jaxpsrl.models import Sizes
from jaxpsrl.simulation import chunks
from jaxpsrl.simulation.simulate import Request


def load(agent, problem):
    return chunks.load(Request(agent, problem, 10, 1, 0, None, (), None, False).job())


@pytest.mark.parametrize("agent", [jp.agents.PSRL(), jp.agents.BAMCP(simulations=10**5)])
@pytest.mark.parametrize("gib", [0.25, 2, 8])
def test_a_chunk_fills_much_of_a_device_and_no_more_than_half(agent, gib, monkeypatch):
    needs = load(agent, jp.priors.dirichlet_normal(50, 4, 20))
    monkeypatch.setattr(backend, "device_bytes", lambda: gib * 2**30)
    used = widths.DEVICE_THREADS * widths.working_bytes(needs, widths.chunk_width(needs, 10**6)) / 2**30
    assert gib / 4 < used <= gib / 2


def test_a_run_that_cannot_fit_on_the_device_is_refused(monkeypatch):
    monkeypatch.setattr(backend, "device_bytes", lambda: 2**28)
    with pytest.raises(ValueError, match=r"needs about 0\.7 GiB; the device has 0\.2"):
        widths.chunk_width(widths.Load(Sizes(3000, 2, 5), row=3000, largest=2 * 3000**2), 1)


def test_the_load_follows_from_the_trace():
    sparse, dense = jp.envs.chain(60), jp.envs.garnet(20, 3, 20, 5)

    def reads_the_table(seen):
        return jp.agents.L1Ball(seen.rewards, 0.9 * seen.transitions + 0.1 / 60, seen.visits**-0.5)

    assert load(jp.agents.UCRL2(), sparse).row == load(jp.agents.UCBVI("bernstein"), sparse).row == 2
    assert load(jp.agents.OFU(reads_the_table), sparse).row == load(jp.agents.PSRL(), sparse).row == 60
    assert load(jp.agents.UCRL2(), dense).sorts
    assert not load(jp.agents.KLUCRL(), dense).sorts
    assert load(jp.agents.OptimisticPSRL(samples=50), dense).largest == 50 * 20 * 3 * 21
