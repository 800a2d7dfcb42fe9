"""Language models beside llama.cpp: `make bench-models`."""
