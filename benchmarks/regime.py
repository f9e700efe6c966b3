"""Set ZACH-ViT's lead in a folder's runs against what `zach-keras probe` measures."""

import argparse
import sys
from collections.abc import Sequence

from zach_cli import arguments
from zach_cli.process import run_command

from .grids import common


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.regime", description=__doc__)
    common.add_folder_flags(parser)
    parser.add_argument("--epochs", type=arguments.positive, metavar="N", help="of the probe")
    return parser


def measure(args: argparse.Namespace) -> None:
    import zach_keras as zk
    from zach_keras.files import ensure_writable
    from zach_keras.reporting import style
    from zach_keras.reporting.tables import Table

    from .grids.stored import with_data
    from .summaries.comparison import Comparison

    out, found = ensure_writable(args.out or args.folder), list(with_data(args))
    comparison = Comparison.of([group for _, _, groups in found for group in groups])
    if not (lead := comparison.lead()):
        raise zk.InputError("This needs runs of zach-vit and another scratch model on every set.")
    measured = {title: zk.probe(data, epochs=args.epochs).difference for title, data, _ in found}
    rows = [[title, str(loss), f"{lead[0][title]:.3f}"] for title, loss in measured.items()]
    header = ["Data", "Lost when shuffled", f"Lead over {lead[1]} other scratch models"]
    (table := Table("Layout, and ZACH-ViT's lead", header, rows)).show()
    table.write(out, "regime")
    if figure := comparison.regime_spectrum(measured):
        style.save(figure, out / "regime.png", out / "regime.pdf")
        print(f"\nFigure: {out / 'regime.png'}")


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
