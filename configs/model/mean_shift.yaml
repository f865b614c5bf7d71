name: mean_shift
shift: 0.3  # how far each query moves toward the mean training memory
