# One measurement of an R peer: Rscript peers.R TASK DATA.csv. Prints one line of JSON.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2])
predictors <- names(data)[startsWith(names(data), "x")]
factors <- names(data)[names(data) %in% c("g", "h")]
data[factors] <- lapply(data[factors], factor)
data$level <- ordered(data$y)
iterations <- max(1000, 4e6 %/% nrow(data))

fit <- switch(arguments[1],
  orm = function() rms::orm(reformulate(predictors, "y"), data, family = "probit"),
  clm = function() ordinal::clm(reformulate(predictors, "level"), data = data, link = "probit"),
  clm_loop = function() {
    for (i in 1:250) ordinal::clm(reformulate(predictors, "level"), data = data, link = "probit")
  },
  clmm = function() {
    ordinal::clmm(reformulate(c(predictors, paste0("(1 | ", factors, ")")), "level"), data = data, link = "probit")
  },
  mcmcpack = function() {
    MCMCpack::MCMCoprobit(reformulate(predictors, "y"), data, burnin = 0, mcmc = iterations, B0 = 0.01,
                          tune = 1.5 / sqrt(nrow(data) * (nlevels(data$level) - 2)))
  }
)

# Quick fits are repeated, and the first call, which loads the package, is not counted.
package <- c(orm = "rms", clm = "ordinal", clm_loop = "ordinal", clmm = "ordinal", mcmcpack = "MCMCpack")[[arguments[1]]]
invisible(suppressMessages(loadNamespace(package)))
times <- replicate(if (package == "MCMCpack" || length(factors) || nrow(data) > 1e5) 1 else 7, system.time(fit()))
cat(sprintf('{"wall": %f, "cpu": %f, "work": %d}\n', median(times["elapsed", ]),
            median(times["user.self", ] + times["sys.self", ]), switch(arguments[1], mcmcpack = iterations, clm_loop = 250, 1)))
