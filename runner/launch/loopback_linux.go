package launch

const loopbackInterface = "lo"
