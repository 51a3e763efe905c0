# Errors with few clusters: sandwich's CR2, and the rest from the whole hat matrix.
# Run from the project's root.
library(sandwich)
d <- read.csv("tests/data/traps.csv")
d$ward <- (seq_len(nrow(d)) - 1) %/% 15
d$arm <- d$ward %% 2

errors <- function(fit, cluster, term) {
  x <- model.matrix(fit) * sqrt(weights(fit, "working"))
  bread <- solve(crossprod(x))
  left <- diag(nrow(x)) - x %*% bread %*% t(x)
  a <- drop(x %*% bread[, term])
  members <- sapply(unique(cluster), `==`, cluster)
  shown <- sum((left %*% (a * members))^2) / sum(a^2)
  parts <- colSums(a^2 * members)
  # Bell and McCaffrey's degrees of freedom
  adjusted <- apply(members, 2, function(own) {
    e <- eigen(left[own, own, drop = FALSE], symmetric = TRUE)
    left[, own, drop = FALSE] %*% e$vectors %*% (t(e$vectors) %*% a[own] / sqrt(e$values))
  })
  products <- crossprod(adjusted)
  list(
    std_error = sqrt(vcovCL(fit, cluster, type = "HC0", cadjust = FALSE)[term, term] / shown),
    df = shown * sum(parts)^2 / sum(parts^2),
    cr2 = sqrt(vcovCL(fit, cluster, type = "HC2")[term, term]),
    cr2_df = sum(diag(products))^2 / sum(products^2)
  )
}
exact <- list(epsilon = 1e-14)
found <- list(
  balanced = errors(glm(age ~ arm, gaussian, d), d$ward, "arm"),
  linear = errors(glm(age ~ trt + y, gaussian, d), d$site, "trt"),
  logistic = errors(glm(y ~ trt + age, binomial, d, control = exact), d$site, "trt"),
  poisson = errors(glm(w ~ trt + age, poisson, d, control = exact), d$site, "trt")
)
writeLines(jsonlite::toJSON(found, digits = NA, auto_unbox = TRUE), "tests/reference/few_clusters.json")
