from resample_ir.cli import main

main()
