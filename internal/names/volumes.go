package names

// MultiAttach begins the message of a container that waits for a volume to leave another node.
const MultiAttach = "Multi-Attach"
