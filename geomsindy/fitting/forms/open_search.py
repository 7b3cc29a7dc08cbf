"""Search for the form of each sum of a model."""

from collections.abc import Callable, Mapping, Sequence

from sympy import Symbol

from geomsindy.bases.open import OpenBasis
from geomsindy.fitting.forms.catalogue import Catalogue, shapes_of
from geomsindy.fitting.forms.open_sum import OpenSum, Source
from geomsindy.fitting.forms.projection import Form, Part
from geomsindy.fitting.forms.terms import TermGroup
from geomsindy.structures import Candidate, Line, Structure
from geomsindy.symbolic.graph import Graph


class OpenSearch:
    """The search in each line of `structure` that has `bases`, on `source`.

    The source's arguments are the states, all the drives, and the values of the structure's own constants.
    The coefficients of the `excluded` candidates are known.
    """

    def __init__(
        self,
        structure: Structure,
        bases: Mapping[Line, Sequence[OpenBasis]],
        source: Source,
        excluded: Sequence[Candidate],
    ) -> None:
        self.structure, self.source, variables = structure, source, structure.variables
        symbols = list(map(Symbol, variables.all_names))
        values = dict(zip(symbols[: len(symbols) - len(variables.constants)], source.arguments, strict=False))
        kinds = {line: (line.kind, tuple(map(id, own))) for line, own in bases.items()}
        shapes = {
            kind: [
                shape for basis in bases[line] for shape in shapes_of(basis, structure, line, values, source.windows)
            ]
            for kind, line in {kind: line for line, kind in kinds.items()}.items()
        }
        constants = dict.fromkeys(symbol for own in shapes.values() for shape in own for symbol in shape.constants)
        self.graph, catalogues, self.sums = Graph([*symbols, *constants]), {}, []
        moved = [row for row, name in enumerate(variables.names) if name not in dict(variables.velocities)]
        for line, kind in kinds.items():
            equations = [variables.names.index(line.name)] if line.kind == "rate" else moved
            # Rates differ only in their equation, and so share their catalogue and its sums over the data.
            if kind not in catalogues:
                catalogues[kind] = Catalogue(structure, line, equations, self.graph, shapes[kind], source.readings)
            self.sums.append(OpenSum(structure, line, equations, catalogues[kind], excluded))
        self.lent: dict[TermGroup, Part] = {}

    def run(self, advance: Callable[[int], object]) -> None:
        """Fill in the forms of each sum."""
        for own in self.sums:
            own.search(self.source)
            advance(1)
        self.sums = [own for own in self.sums if own.forms]
        for own in self.sums:
            best = own.forms[0].parts
            if any(part.constants is lent.constants for part in best for lent in self.lent.values()):
                continue
            others = [other for other in self.sums if other is not own and other.catalogue is own.catalogue]
            parts = [part for other in others for part in other.forms[0].parts if part.group in own.catalogue.groups]
            if parts:
                lent = own.borrow(parts)
                self.lent |= {part.group: lent[part.group] for part in own.forms[0].parts if part.group in lent}

    @property
    def best(self) -> list[Form]:
        """The best form of each sum."""
        return [own.forms[0] for own in self.sums]

    @property
    def is_explained(self) -> bool:
        """Whether the best forms leave only noise."""
        return all(form.problem.rows.is_noise(form.misfit) for form in self.best)

    @property
    def prices(self) -> dict[Candidate, float]:
        """The price of each of the structure's own candidates in the sums."""
        return {term: price for own in self.sums for term, price in own.prices.items()}
