package names

// Release is a label on the objects of a chart that an upgrade may delete. Its value is a digest of
// the release and of the object's own kind and name, so it says nothing on an object that it is copied to.
const Release = "scalesim/release"
