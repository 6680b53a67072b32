// Command empty does nothing, so it is quick to build for another platform.
package main

func main() {}
