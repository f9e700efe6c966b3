"""Draw the MDMLP paper's Figure 2: MDAttnTool's maps from trained models, under their images."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from zach_cli import arguments
from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.attention", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help=".keras files of models with the tool")
    add("--dataset", required=True, metavar="NAME_OR_PATH")
    add("--data-dir", metavar="DIR")
    add("--images", type=arguments.positive, default=10, metavar="N", help="default: 10")
    add("--out", default="attention.png", metavar="FILE", help="a .png or a .pdf")
    return parser


def draw(args: argparse.Namespace) -> None:
    import numpy as np

    import zach_keras as zk
    from mdmlp_keras import attention_maps
    from zach_keras.decoding.rule import Decoding
    from zach_keras.evaluation.heat_maps import has_attention_tool
    from zach_keras.inputs import conform
    from zach_keras.reporting import style
    from zach_keras.workflows.loading import default_split

    from .summaries.attention_grid import attention_grid

    if Path(args.out).suffix not in (".png", ".pdf"):
        raise zk.InputError(f"--out must name a .png or a .pdf file, not {args.out}.")
    dataset = zk.load_dataset(args.dataset, data_dir=args.data_dir)
    split = dataset.val or dataset.split(default_split(dataset))
    images, maps = split.images[np.random.RandomState(0).permutation(len(split))[: args.images]], {}
    for path in args.models:
        network = zk.network_of(zk.load_model(path))
        if not has_attention_tool(network):
            raise zk.InputError(f"{path} has no MDAttnTool. Use --option attention_tool=True.")
        name = path if network.name in maps else network.name
        maps[name] = attention_maps(network, conform(images, Decoding(network.input_shape[1:])))
    style.save(attention_grid(images, maps), Path(args.out))
    print(f"Wrote {args.out}.")


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: draw(args))


if __name__ == "__main__":
    sys.exit(main())
