"""How often a planted fault gets its signature's name, and how often another's."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.faults import WAYS, failures
from benchmarks.harness import Figure, Options, main


def measure(options: Options) -> Iterator[Figure]:
    for signature, ways in WAYS.items():
        count = (9 if options.quick else 600) // len(ways) + 3
        names = Counter(each.accuracy.diagnosis for way in ways for each in failures(way, count))
        total, right = names.total(), names.pop(signature, 0)
        others = ", ".join(f"{n} {name or 'unnamed'}" for name, n in names.most_common())
        yield Figure(
            f"Diagnosis: right on {signature}"
            if signature
            else "Diagnosis: no name where none fits",
            100 * right / total,
            "%",
            at_least=90,
            note=f"{total} failures{'; ' if others else ''}{others}",
        )


if __name__ == "__main__":
    main(measure)
