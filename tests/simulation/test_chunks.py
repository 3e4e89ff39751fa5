import pytest

import jaxpsrl as jp
from jaxpsrl.mdp import Sizes
from jaxpsrl.simulation import chunks


@pytest.mark.parametrize("agent", [jp.agents.PSRL(), jp.agents.BAMCP(simulations=10**5)])
@pytest.mark.parametrize("gib", [0.25, 2, 8])
def test_a_chunk_fills_much_of_a_device_and_no_more_than_half(agent, gib, monkeypatch):
    monkeypatch.setattr(chunks, "device_bytes", lambda: gib * 2**30)
    sizes = Sizes(100, 4, 20)
    assert (
        gib / 4
        < chunks.DEVICE_THREADS * chunks.working_bytes(agent, sizes, chunks.chunk_width(agent, sizes, 10**6)) / 2**30
        <= gib / 2
    )


def test_a_run_that_cannot_fit_on_the_device_is_refused(monkeypatch):
    monkeypatch.setattr(chunks, "device_bytes", lambda: 2**28)
    with pytest.raises(ValueError, match=r"needs about 0\.7 GiB; the device has 0\.2"):
        chunks.chunk_width(jp.agents.PSRL(), Sizes(3000, 2, 5), 1)
