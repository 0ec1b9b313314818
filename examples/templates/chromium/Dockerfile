FROM base
USER root
RUN apt-get update && apt-get install -y --no-install-recommends \
        chromium-headless-shell fonts-liberation libnss3-tools \
    && apt-get clean && rm -r /var/lib/apt/lists/*
USER user
# Chromium ignores the system's roots, so it is given the gateway's in a store of its own.
RUN mkdir -p ~/.pki/nssdb && certutil -d sql:$HOME/.pki/nssdb -N --empty-password
CMD certutil -d sql:$HOME/.pki/nssdb -A -n airlock -t C,, -i /usr/local/share/ca-certificates/airlock.crt
