package launch

const loopbackInterface = "lo0"
