"""The weights of another map, as the visibility that --prior shrinks towards."""

from hicbalance._arrays import Vector
from hicbalance._balance.genome import Genome
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices, find_one, open_matrix
from hicbalance._jobs.export import to_track
from hicbalance._progress import SILENT
from hicbalance._threads import ONE_THREAD

# The columns to take, if the map has several: cooler's default, then ours in a .hic file.
USUAL_NAMES = ("weight", "GW_NEWTON", "NEWTON")


def find_prior(address: Address, genome: Genome) -> Address:
    """Return the matrix at an address that has the bin size of `genome`."""
    several = len(find_matrices(address)) > 1
    return find_one(address, [genome.binsize] if several and genome.binsize else None)


def read_prior(address: Address, genome: Genome) -> Vector:
    """Return one over each weight, NaN where masked."""
    with open_matrix(find_prior(address, genome)) as matrix:
        columns = matrix.columns()
        usual = [name for name in USUAL_NAMES if name in columns]
        record = matrix.record((usual or columns)[0]) if usual or len(columns) == 1 else None
        if not (record and record.kept.any() and record.converged):
            raise InputError(
                f"{flag('prior')} needs converged weights in a column 'weight'. Balance it first."
            )
        track = to_track(matrix, record, ONE_THREAD, SILENT, keep_total=False)
        if difference := track.genome.difference(genome):
            raise InputError(f"as {flag('prior')} it needs the sample's bins, but {difference}.")
    return 1 / track.weights
