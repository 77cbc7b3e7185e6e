"""Matrix factorization of ratings, by stochastic gradient or cyclic coordinate descent."""
