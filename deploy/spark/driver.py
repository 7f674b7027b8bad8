"""What spark-submit runs: the beliefstream command, with the arguments that follow this file's name."""

import sys

from stream.cli.main import main

sys.exit(main())
