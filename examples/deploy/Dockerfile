# The gateway's image. Build it in a folder that holds the tarball from `npm pack`.
FROM node:24-slim
WORKDIR /app
COPY retrysafe-*.tgz retrysafe.tgz
# Add mysql2 or redis if you use those stores.
RUN npm init --yes && npm install --no-audit --no-fund ./retrysafe.tgz pg
# The place to mount a volume for a SQLite store.
RUN install -d -o node /data
# This user cannot write to /app, so the default store, which would vanish with the container, cannot be created.
USER node
ENV RETRYSAFE_HOST=0.0.0.0
EXPOSE 8080
# No shell or npx in between, so that SIGTERM reaches the gateway.
ENTRYPOINT ["node", "/app/node_modules/retrysafe/dist/cli/main.js"]
CMD ["gateway"]
