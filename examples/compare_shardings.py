"""Checks that weights split 4 ways by rows equal those split 2 ways by columns, ungathered."""

import samebits as sb
from samebits import dist

SHAPES = {"embedding": (1001, 64), "projection": (64, 255)}


def fingerprints(ranks: int, axis: int) -> dict[str, sb.Fingerprint]:
    def on_rank(comm: dist.Communicator) -> dict[str, sb.Fingerprint]:
        generator, weights, shards = sb.Generator(0), {}, {}
        for name, shape in SHAPES.items():
            layout = dist.Layout(comm, shape, [dist.Split(axis)])
            shards[name] = layout.shard
            weights[name] = sb.normal(layout.local_shape, generator=generator, shard=layout.shard)
        return dict(dist.fingerprint(weights, comm, shards))

    return dist.run_threads(ranks, on_rank)[0]


if __name__ == "__main__":
    trainer, server = fingerprints(4, axis=0), fingerprints(2, axis=1)
    for name in SHAPES:
        print(name, trainer[name], "equal" if trainer[name] == server[name] else "DIFFERENT")
    raise SystemExit(trainer != server)
