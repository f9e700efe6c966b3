"""The seven models that the MDMLP paper compares with, as configured in its section 4.1.2.

Each factory takes `input_shape`, `num_classes`, `mean` and `std`. Images up to 64 px get the
paper's CIFAR patch size, and larger ones its 224 px patch size.
"""
