import hydra


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config):
    print("loss =", config.optim.lr)


main()
