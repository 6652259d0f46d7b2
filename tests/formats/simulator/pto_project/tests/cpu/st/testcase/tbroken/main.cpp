int main() { return undeclared_tile; }
