from jepa_memory.experiments.entry import evaluate

if __name__ == "__main__":
    evaluate()
