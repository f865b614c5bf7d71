from jepa_memory.interfaces.cli import main

main()
