"""python main.py [COMMAND] --config=configs/NAME.py --workdir=DIR --config.KEY=VALUE"""

import sys

from gbgm_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
