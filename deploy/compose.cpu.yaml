# Add this to compose.yaml on a host without a GPU.
services:
  lookback:
    deploy: !reset null
