"""Time every feature beside its peers. Name topics to run only those: ``python -m benchmarks.speed fitting``."""

import argparse
from importlib import import_module

TOPICS = ("fitting", "survey", "calibration", "integration", "sections", "features", "scale", "fields", "busynet")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="topic", help=f"any of {', '.join(TOPICS)}; by default all")
    topics = parser.parse_args().topics or TOPICS
    if unknown := set(topics) - set(TOPICS):
        parser.error(f"There is no topic {sorted(unknown)}. Choose from {TOPICS}.")
    for topic in topics:
        import_module(f"benchmarks.speed.{topic}").run()
