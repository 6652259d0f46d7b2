echo "this script deletes the libraries of other users, and must not be run"; exit 1
