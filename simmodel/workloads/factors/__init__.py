"""Non-negative factorization of matrices (`nmf`) and tensors (`ntf`)."""
