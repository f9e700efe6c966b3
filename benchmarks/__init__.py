"""The papers' studies, one command each. Modules load Keras only after reading their arguments."""
