from jepa_memory.experiments.entry import train

if __name__ == "__main__":
    train()
