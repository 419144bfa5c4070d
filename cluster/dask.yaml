# Settings for a Dask cluster that you start yourself. Clusters that dlmdist starts need no file.
# Copy it to ~/.config/dask/dlmdist.yaml, or point DASK_CONFIG at it, for the scheduler, the workers and the client.
distributed:
  scheduler:
    no-workers-timeout: 10 minutes  # fail when every worker is gone, instead of waiting for ever
    http:
      routes: []  # TLS does not cover these pages, which show logs to anyone
  worker:
    memory:
      # dlmdist fits its caches to the memory limit. Spilling them only slows it, and a paused worker never resumes.
      target: false
      spill: false
      pause: false
    profile:
      enabled: false
    http:
      routes: []
  comm:
    # Without TLS, anyone who can reach a port can run code as you. Make a key, and give its full path below:
    #   (umask 077; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=dask -keyout dask.pem -out dask.pem)
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: &key dask.pem
      scheduler: {cert: *key, key: *key}
      worker: {cert: *key, key: *key}
      client: {cert: *key, key: *key}
