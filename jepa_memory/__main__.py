from jepa_memory.interfaces.cli.main import main

main()
