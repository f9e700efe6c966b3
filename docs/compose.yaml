# Not run. It serves the highest numbered export in ./served.
services:
  model:
    image: tensorflow/serving
    environment:
      MODEL_NAME: cells
    volumes:
      - ./served:/models/cells:ro
    ports:
      - 127.0.0.1:8501:8501
