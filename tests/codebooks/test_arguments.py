import pytest

from csilab.codebooks.beams.dft import Dft
from csilab.codebooks.beams.kmeans import kmeans
from csilab.codebooks.evcsinet import EvCsiNet
from csilab.codebooks.ideal import Ideal
from csilab.codebooks.type2 import Type2
from csilab.errors import InputError
from csilab.phy.system import System

SYSTEM = System(subbands=1)
either_side = pytest.mark.parametrize(
    "make",
    [Type2, EvCsiNet, kmeans, lambda _, *arguments, **keys: Ideal(*arguments, **keys)],
    ids=["type2", "evcsinet", "kmeans", "ideal"],
)


@either_side
@pytest.mark.parametrize("num_ports", [None, 16])
def test_a_codebook_declares_the_ports_that_it_was_built_for(make, num_ports):
    assert make(SYSTEM, num_ports).num_ports == num_ports
    assert Dft(SYSTEM).num_ports is None


@either_side
def test_a_search_is_refused_where_it_has_no_effect(make):
    assert not make(SYSTEM, 16, search="eigenvector").coherent
    with pytest.raises(InputError, match=r"codebook.search=eigenvector has no effect"):
        make(SYSTEM, None, search="eigenvector")
