"""Progress bars for long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Work that ends sooner than this shows no bar.
_DELAY_SECONDS = 1.0


@contextmanager
def progress(description: str, total: int | None, verbose: bool | None = None) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. With ``verbose=None`` the bar shows only in a terminal or notebook."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if verbose is None else verbose):
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, total=total, leave=False, delay=0 if verbose else _DELAY_SECONDS) as bar:
        yield bar.update
