"""Life cycles: servers that are cloned, crash, lag, are promoted and are rewound.

world (the servers) → backups → administrator (keeps them following) → life (the verbs) → checks
"""
