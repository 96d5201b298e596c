# `make image` builds this. The archive holds the binary, the licences and the public root certificates.
FROM scratch
ARG TARGETARCH
ADD dist/image-root-${TARGETARCH:-amd64}.tar /
ENV DYETRACE_DATA_DIR=/var/lib/dyetrace
USER 65532:65532
VOLUME /var/lib/dyetrace
ENTRYPOINT ["/usr/bin/dyetrace"]
CMD ["serve"]
